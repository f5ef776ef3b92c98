"""From a diagnosis to small text edits. `analysis.fixing` checks each by analysing the edited program."""
