# What is installed beside the programs: manual pages, completion, a Jupyter kernel, a systemd unit
# and a dashboard. The build tree has them too.

set(share ${PROJECT_BINARY_DIR}/share)

function(rgpu_manual_page program section)
  set(page ${share}/man/man${section}/${program}.${section})
  set(ending ${PROJECT_SOURCE_DIR}/deploy/manual/${program}.roff)
  file(MAKE_DIRECTORY ${share}/man/man${section})
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${program} --manual > ${page}.start
    COMMAND ${CMAKE_COMMAND} -E cat ${page}.start ${ending} > ${page}
    COMMAND ${CMAKE_COMMAND} -E rm ${page}.start
    DEPENDS ${program} ${ending}
    VERBATIM)
  add_custom_target(${program}_manual ALL DEPENDS ${page})
endfunction()

if(NOT RGPU_SANITIZE)
  rgpu_manual_page(rgpu 1)
  rgpu_manual_page(rgpud 8)
endif()

foreach(program rgpu rgpud)
  configure_file(deploy/completion/rgpu.bash ${share}/bash-completion/completions/${program} COPYONLY)
  configure_file(deploy/completion/rgpu.fish ${share}/fish/vendor_completions.d/${program}.fish @ONLY)
endforeach()
configure_file(deploy/completion/rgpu.zsh ${share}/zsh/site-functions/_rgpu COPYONLY)
configure_file(deploy/jupyter/rgpu/kernel.json ${share}/jupyter/kernels/rgpu/kernel.json COPYONLY)
foreach(file systemd/rgpud.service systemd/rgpud.yaml grafana/rgpu.json)
  configure_file(deploy/${file} ${share}/rgpu/${file} COPYONLY)
endforeach()
set(of_server "/(man8|rgpud[^/]*|grafana|systemd)(/|$)")
file(GLOB_RECURSE files RELATIVE ${PROJECT_BINARY_DIR} ${share}/*)
list(APPEND files share/man/man1/rgpu.1 share/man/man8/rgpud.8)
list(REMOVE_DUPLICATES files)
foreach(file ${files})
  set(component client)
  if(file MATCHES ${of_server})
    set(component server)
  endif()
  get_filename_component(folder ${file} DIRECTORY)
  install(FILES ${PROJECT_BINARY_DIR}/${file} DESTINATION ${folder} COMPONENT ${component} OPTIONAL)
endforeach()
