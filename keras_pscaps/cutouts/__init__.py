"""From photos of single things to a bank of those things, cut out along their edges."""
