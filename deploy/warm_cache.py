"""Compile the kernels while the image is built, so that a new container need not."""

from streams.core.priors import parse_prior
from streams.core.standards import Standard, Standards
from streams.kafka.warmup import warm_up
from streams.web.portraits import try_out

for prior in ("uniform", "real-coin"):  # One Beta and a mixture have different kernels.
    standard = Standard(parse_prior(prior))
    warm_up(Standards(standard))
    try_out("HT", standard, now_ms=1)
