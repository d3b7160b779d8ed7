"""VSE (Zhu, Wang and Saligrama, CVPR 2019) and its DeViSE baseline."""
