"""Recipes that turn any rows into designs."""
