def _register_atb_extensions() -> None:
    """Loads the vendor's ATB ops on a card. Foothill's are registered with all its others."""
