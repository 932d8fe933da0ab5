"""What is simulated: the graph of nodes, their content hashes and the timeline."""
