"""A ParitySchedule: it makes runs when they are due, prunes old ones, and moves the baseline on request."""
