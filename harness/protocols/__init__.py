"""Per protocol: executor, evaluator, mock and proxy."""
