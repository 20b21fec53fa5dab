"""Runs harnesses on tasks and stores the rollouts. None is played twice, and no finished one is lost."""
