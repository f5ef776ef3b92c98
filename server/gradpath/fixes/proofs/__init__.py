"""Proofs that an edit changes nothing but the crash. A fix without one is unsafe.

An edit changes one thing about a few values: their graph, their type, or what shares their memory. A proof finds
everything in the record that could observe that change, and shows that none of it does. A use that it does not
understand, and code that mentions the values but never ran, both fail it.
"""
