//! Sources, sinks, and the pipeline that checkpoints them.
