"""Everything that is stored, or passed between processes. A change here is a change of format."""
