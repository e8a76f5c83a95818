"""The built-in measures, a module for each kind of object."""
