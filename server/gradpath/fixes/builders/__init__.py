"""The builders of fixes. A builder proposes; it need not be right."""
