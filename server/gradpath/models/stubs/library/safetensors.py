"""To save a tensor is only to read it."""


def save_file(*args, **options):
    pass


save_model = save_file
