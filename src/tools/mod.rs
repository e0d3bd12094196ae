//! The tools: arguments in, reply out. The extension and the command line both call them.
