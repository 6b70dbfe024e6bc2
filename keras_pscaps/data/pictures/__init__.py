"""The kinds of picture file, and what each needs. `data/decode.py` is the way in."""
