"""The computation behind the generated bindings, which have checked the arguments."""
