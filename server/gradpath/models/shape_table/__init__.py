"""What each operation does to shapes and dtypes, and what it refuses. These are pure functions of types."""
