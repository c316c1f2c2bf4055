model_name_or_path: org/model
deepspeed: ds.json
