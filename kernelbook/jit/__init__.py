"""Running code fast on this CPU: cached compilation, explicit SIMD and threads."""
