from tests.rig.gluon.build import binary

print(binary())
