from hermes_xml.grammar.schema.checking import Misfit, check

__all__ = ["Misfit", "check"]
