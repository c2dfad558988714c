# Builds the HTML report's page into the library. Included, it adds the rule; run with -P, it is the
# rule, which joins the files of src/render/html into one C array.

set(fm_page_directory ${CMAKE_CURRENT_LIST_DIR}/../src/render/html)
# In the order in which they run. They share one scope.
set(fm_page_scripts
  format dom space calls colors axes timeline_paint timeline lines flame graph_layout graph
  makeup processes ranks findings changes panel main)
list(TRANSFORM fm_page_scripts REPLACE ".+" "${fm_page_directory}/\\0.js")
set(fm_page_styles page panel stacks layouts)
list(TRANSFORM fm_page_styles REPLACE ".+" "${fm_page_directory}/\\0.css")

if(NOT CMAKE_SCRIPT_MODE_FILE)
  set(fm_page_source ${PROJECT_BINARY_DIR}/page.c)
  add_custom_command(OUTPUT ${fm_page_source}
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${fm_page_source} -P ${CMAKE_CURRENT_LIST_FILE}
    DEPENDS ${CMAKE_CURRENT_LIST_FILE} ${fm_page_directory}/page.html ${fm_page_styles}
            ${fm_page_scripts})
  return()
endif()

file(READ ${fm_page_directory}/page.html page)
foreach(kind script style)
  foreach(path IN LISTS fm_page_${kind}s)
    file(READ ${path} part)
    string(APPEND ${kind} "${part}")
  endforeach()
endforeach()
string(REPLACE "/* *.css */" "\n${style}" page "${page}")
string(REPLACE "/* *.js */" "\n\"use strict\";\n${script}" page "${page}")
string(HEX "${page}" bytes)
string(REGEX REPLACE ".." "0x\\0," bytes "${bytes}")
file(WRITE ${OUTPUT} "const unsigned char fm_html_page[] = {${bytes}0};\n")
