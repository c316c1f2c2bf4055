"""From a launch to its rehearsal, and from the rehearsal's result to a report."""
