"""Persistence of classes and cached images in SQLite or PostgreSQL. All SQL is here."""
