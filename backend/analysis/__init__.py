"""Numerics over a run's attention: head scores, similarity, links, rollout and words."""
