"""What the tests and the benchmarks share: throwaway servers, and data."""
