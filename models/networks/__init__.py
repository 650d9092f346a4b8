"""The torch networks. Each takes RGB from 0 to 255, batch first, and returns a tuple."""
