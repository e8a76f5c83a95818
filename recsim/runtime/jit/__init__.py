"""What lies behind `recsim.runtime.compiled`: how code is made, kept and waited for."""
