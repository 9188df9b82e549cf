"""Write one request's Lark rules from its signatures."""
