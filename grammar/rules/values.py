from hermes_xml.grammar.rules.places import Relaxed

__all__ = ["Relaxed"]
