"""Many short races, on tables and settings unlike those of the main race."""
