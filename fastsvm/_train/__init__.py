"""From labelled rows to kernel models: formulations, class pairs, Platt's folds and paths of C."""
