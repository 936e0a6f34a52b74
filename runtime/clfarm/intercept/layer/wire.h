/* Conversations with `clfarm run`. ../hook/wire.py describes them.
 *
 * Nothing here reports an error: after any, replies are empty and the application goes its way. */
#ifndef CLFARM_WIRE_H
#define CLFARM_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROTOCOL "clfarm run 1"
#define SOCKET_VARIABLE "CLFARM_RUN_SOCKET"
#define RECORD_VARIABLE "CLFARM_RUN_RECORDS"

typedef struct {
    char *data; /* Has a NUL after its end. */
    size_t size;
} Field;

typedef struct {
    Field *fields;
    size_t count;
} Message;

typedef struct {
    int socket; /* Negative once the conversation has failed. */
    Message draft;
    Message reply;
} Line;

/* Connect, and begin the opening message. */
Line line_open(const char *kind);
void line_fail(Line *line);
void line_close(Line *line);

/* Append a field and return it, for the caller to fill; NULL if the conversation has failed. */
Field *add_room(Line *line, size_t size);
void add_text(Line *line, const char *text);
void add_number(Line *line, uint64_t number);

/* Send the fields added so far, and wait for the reply. */
void ask(Line *line);
bool replied(const Line *line, const char *word, size_t fields);

/* A whole conversation: the application is doing something that is never served. */
void say_passed(const char *what);

#endif
