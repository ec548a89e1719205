"""The parts of the Cases tab: the listed rows, the waterfall and the what-if inputs."""
