//! Tool definitions, and the policy evaluator that explains its decisions.
