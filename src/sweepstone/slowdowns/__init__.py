"""Did a change slow it down, and which commit did? Each question takes several runs."""
