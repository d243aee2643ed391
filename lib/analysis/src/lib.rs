//! Turns recorded agent runs into chains, and finds their loops, causes and differences.
