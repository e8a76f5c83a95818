"""A build's immutable arrays, how they are fitted, and the questions they answer."""
