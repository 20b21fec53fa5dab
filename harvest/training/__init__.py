"""Turns runs into training examples, and has TRL and PEFT train on them. Only `fit` needs those libraries."""
