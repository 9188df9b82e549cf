"""The format itself: its tags, its Lark files, a turn's settings and the strict reference parser."""
