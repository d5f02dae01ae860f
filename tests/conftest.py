from hypothesis import HealthCheck, settings

# Seeded, and with no deadline because the first example may compile a kernel.
settings.register_profile(
    "kernelbook",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("kernelbook")
