"""One description of a model's layers, from which both sharding and memory are judged."""
