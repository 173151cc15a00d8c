"""The documentation site: pages lowered from the same model as the bindings, built by Sphinx."""
