model_name_or_path: example/model
stage: sft
do_train: true
