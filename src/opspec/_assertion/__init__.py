"""`assert_accurate`, which holds a function to a reference on example arguments, without a spec."""
