"""Pure operations on images, shared by the probes and the remedies."""
