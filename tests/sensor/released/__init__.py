"""A store and a model folder for each released format. Never rewrite one: add the next beside it.

`python -m tests.sensor.released FOLDER` writes those of the code as it stands. While the models' format has
not changed, name the latest model folder after it: the store is then made with that one, and none is written.
"""
