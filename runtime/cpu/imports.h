/* The functions that compiled code may call. */
#ifndef EJ_RUNTIME_IMPORTS_H
#define EJ_RUNTIME_IMPORTS_H

typedef void ej_imported_function(void); /* of whatever type the code knows it to have */

/* NULL if there is none of that name. */
ej_imported_function *ej_import_find(const char *name);

#endif
