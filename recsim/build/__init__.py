"""What a build holds, how it is fitted, and how it is stored."""
