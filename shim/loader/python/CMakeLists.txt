# The folder that `rgpu run` puts on PYTHONPATH.
set(folder ${PROJECT_BINARY_DIR}/${RGPU_LIB_DIR}/python)
foreach(file sitecustomize.py _rgpu/__init__.py _rgpu/cuda_runtime.py _rgpu/cupy.py)
  configure_file(${file} ${folder}/${file} COPYONLY)
endforeach()

# A plain file of this name keeps Python from writing its caches into the installation.
file(TOUCH ${folder}/__pycache__ ${folder}/_rgpu/__pycache__)
install(DIRECTORY ${folder} DESTINATION ${RGPU_LIB_DIR} PATTERN *.pyc EXCLUDE)
