"""The example project, with a seeded synthetic loan portfolio."""

from creditsql.demo.example import write_demo

__all__ = ["write_demo"]
