def greet(name: str) -> str:
    # TODO: end the greeting with a full stop.
    return f"Hello, {name}"
